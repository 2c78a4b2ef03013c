// The report's list of rows, and the three columns of the chosen one. Text only ever enters the page as text nodes.
const $ = (selector) => document.querySelector(selector);
const { kinds, samples } = JSON.parse($("#data").textContent);
const FILTERS = ["type", "domain", "verdict", "target"];
const form = $("#filters"), list = $("#list tbody"), columns = $(".columns");
const number = (count) => count.toLocaleString("en");
const isMismatch = (sample) => sample.verdict.endsWith("mismatch");
let chosen = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Of several elements, only one is a stop for the Tab key. The arrow keys lead to the others.
function makeTabStop(one, container) {
  for (const other of container.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  one.tabIndex = 0;
}

function moveWithArrows(container, selector) {
  container.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step || !event.target.matches(selector)) return;
    const all = [...container.querySelectorAll(selector)], next = all[all.indexOf(event.target) + step];
    if (next) event.preventDefault();
    next?.focus();
  });
}

// Colouring

function grammar(comment, string, keywords) {
  const kinds = { comment, string, keyword: RegExp(`\\b(?:${keywords.replaceAll(" ", "|")})\\b`), number: /\b\d[\w.]*(?:(?<=e)[-+]\d+f?)?/, call: /\b\w+(?=\()/ };
  return RegExp(Object.entries(kinds).map(([name, pattern]) => `(?<${name}>${pattern.source})`).join("|"), "g");
}
const PYTHON = grammar(/#.*/, /"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/,
  "and as assert break class continue def elif else False for from if import in is None not or pass return True while");
const CPP = grammar(/\/\/.*/, /"(?:\\.|[^"\\\n])*"/,
  "__device__ __global__ __shared__ auto bool break char const constexpr continue double else extern false float for goto if inline int long namespace return short static struct template true unsigned void while");

function colouredLines(text, language) {
  const lines = [element("div", "line")];
  function add(piece, kind) {
    piece.split("\n").forEach((part, position) => {
      if (position) lines.push(element("div", "line"));
      if (kind) lines.at(-1).append(element("span", kind, part));
      // A long call may wrap after its bracket.
      else lines.at(-1).append(...(part[0] === "(" ? ["(", element("wbr"), part.slice(1)] : [part]));
    });
  }
  let done = 0;
  for (const token of text.matchAll(language)) {
    add(text.slice(done, token.index));
    add(token[0], Object.keys(token.groups).find((kind) => token.groups[kind]));
    done = token.index + token[0].length;
  }
  add(text.slice(done).replace(/\n$/, ""));
  for (const line of lines) line.style.setProperty("--indent", `${Math.min(24, line.textContent.search(/[^ ]|$/))}ch`);
  return lines;
}

// The three columns

async function unpacked(code) {
  const bytes = Uint8Array.from(atob(code), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// `hues` has a colour for each statement of the Python that has a counterpart.
function fill(column, listing, language, hues, whyNone) {
  const code = column.querySelector(".code");
  code.replaceChildren();
  column.querySelector("h3 span").textContent = listing && !listing.statements.length ? "has no map to the Python" : "";
  if (!listing) return code.append(element("p", "", whyNone));
  if (listing.cut) code.append(element("p", "", `${number(listing.cut)} characters are left out. “warpmill show ${chosen.id.slice(0, 12)}” prints them.`));
  if (listing.prelude) {
    const lines = colouredLines(listing.prelude, language);
    const folded = code.appendChild(element("details", "", element("summary", "", `Prelude, ${number(lines.length)} line${lines.length > 1 ? "s" : ""}`)));
    for (const line of lines) folded.append(line);
  }
  colouredLines(listing.text, language).forEach((line, position) => {
    line.statements = (listing.statements[position] ?? []).filter((statement) => hues.has(statement));
    if (line.statements.length) {
      line.classList.add("linked");
      line.tabIndex = -1;
      line.style.setProperty("--hue", hues.get(line.statements.at(-1)));
    }
    code.append(line);
  });
  const first = code.querySelector(".linked");
  if (first) first.tabIndex = 0;
  code.scrollTop = 0;
  // The IR starts with pages of declarations.
  if (first) reveal([first], code);
}

async function showCode() {
  const sample = chosen, listings = await unpacked(sample.code);
  if (sample !== chosen) return;
  const direction = $("#direction :checked").value;
  const standalone = listings[`standalone_${direction}`], ir = listings[`ir_${direction}`];
  const linked = [...new Set([standalone, ir].flatMap((listing) => listing?.statements.flat() ?? []))].sort((a, b) => a - b);
  // No hue is near the yellow of a lit line.
  const hues = new Map(linked.map((statement, position) => [statement, [210, 140, 330, 180, 270][position % 5]]));
  const lacking = direction === "forward" ? "This row has no standalone code" : "This row has no standalone gradient";
  fill($("#python"), listings.python_source, PYTHON, hues);
  fill($("#standalone"), standalone, CPP, hues, sample.no_standalone ? `${lacking} (${sample.no_standalone}).` : `${lacking}.`);
  fill($("#ir"), ir, CPP, hues, "This kernel has no backward pass.");
  columns.dataset.shows = `${sample.id} ${sample.target} ${direction}`;
}

// Scroll a column, and not the page, so that it shows the last run of these lines. In a gradient that is the adjoint.
function reveal(lines, code) {
  let first = lines.at(-1);
  while (lines.includes(first.previousSibling)) first = first.previousSibling;
  const bottom = lines.at(-1).offsetTop + lines.at(-1).offsetHeight;
  if (first.offsetTop < code.scrollTop || bottom > code.scrollTop + code.clientHeight) {
    code.scrollTop = first.offsetTop - Math.max(0, code.clientHeight - (bottom - first.offsetTop)) / 3;
  }
}

function light(source) {
  const wanted = source?.statements ?? [];
  for (const code of columns.querySelectorAll(".code")) {
    const lit = [...code.querySelectorAll(".linked")].filter((line) =>
      line.classList.toggle("lit", line.statements.some((statement) => wanted.includes(statement))));
    if (lit.length && !code.contains(source)) reveal(lit, code);
  }
}

// Not `pointerover`, which also fires when the keyboard scrolls another line under a pointer that lies still.
let pointedAt = null;
columns.addEventListener("pointermove", (event) => {
  const line = event.target.closest(".line");
  if (event.pointerType !== "touch" && line !== pointedAt) light(pointedAt = line);
});
// A line that was clicked or tapped has the focus, and stays lit.
columns.addEventListener("pointerleave", (event) => {
  if (event.pointerType !== "touch") light(document.activeElement.closest(".line"));
  pointedAt = null;
});
columns.addEventListener("click", (event) => light(event.target.closest(".line")));
columns.addEventListener("focusin", ({ target }) => {
  if (target.matches(".linked")) makeTabStop(target, target.parentNode);
  light(target.closest(".line"));
});
for (const code of columns.querySelectorAll(".code")) moveWithArrows(code, ".linked");
$("#direction").addEventListener("input", showCode);

// The list

function choose(sample) {
  if (sample === chosen) return;
  chosen?.tableRow.removeAttribute("aria-current");
  chosen = sample;
  $("#row").hidden = !sample;
  if (!sample) return;
  sample.tableRow.setAttribute("aria-current", "true");
  makeTabStop(sample.tableRow, list);
  const verdicts = `forward ${sample.forward_check}, backward ${sample.backward_check}`;
  const facts = [sample.target, verdicts, sample.checked_on && `run on ${sample.checked_on}`, sample.origin, `id ${sample.id}`];
  $("#row h2").textContent = sample.kernel_name;
  $("#facts").textContent = facts.filter(Boolean).join(" · ");
  $("#detail").textContent = sample.detail;
  $("#detail").className = isMismatch(sample) ? "bad" : "";
  if (isMismatch(sample)) $(`#direction [value=${sample.verdict.split(" ")[0]}]`).checked = true;
  showCode();
}

function tableRow(sample) {
  const { values } = sample, cell = (text, className) => element("td", className, text);
  // A crash, a program's fault and a check on private inputs have words, but no numbers.
  const words = Object.assign(cell(isMismatch(sample) ? sample.detail : ""), { colSpan: 3 });
  const wrong = values ? [cell(values.where), cell(values.got, "bad"), cell(values.expected)] : isMismatch(sample) ? [words] : ["", "", ""].map((text) => cell(text));
  const row = element("tr", "", cell(sample.kernel_name), cell(sample.verdict, isMismatch(sample) ? "bad" : ""), ...wrong,
    cell(sample.target), cell(sample.type), cell(sample.domain));
  row.tabIndex = -1;
  for (const event of ["click", "focus"]) row.addEventListener(event, () => choose(sample));
  return row;
}

function filter() {
  const wanted = Object.fromEntries(new FormData(form)), text = wanted.text.trim().toLowerCase();
  const matches = (kind) => FILTERS.every((name) => ["", kind[name]].includes(wanted[name]));
  const isNamed = (sample) => sample.id.startsWith(text) || `${sample.kernel_name} ${sample.origin}`.toLowerCase().includes(text);
  const shown = new Set(samples.filter((sample) => matches(sample) && isNamed(sample)));
  for (const sample of samples) sample.tableRow.hidden = !shown.has(sample);
  $("#list").classList.toggle("no-values", ![...shown].some((sample) => sample.values || isMismatch(sample)));
  const stored = kinds.filter(matches).reduce((sum, kind) => sum + kind.rows, 0);
  form.elements.shown.value = `${number(shown.size)} listed` + (text ? `, of this page's ${number(samples.length)}` : `, of ${number(stored)} stored`);
  if (!shown.has(chosen)) choose([...shown][0] ?? null);
}

for (const sample of samples) list.append(sample.tableRow = tableRow(sample));
moveWithArrows(list, "tr:not([hidden])");
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
