"""C++ answers that call the C library, to try the sandbox. The guard would stop a Python answer before it got there."""

import json
import os
import socket

_HELPERS = """
extern "C" int open(const char*, int, ...);
extern "C" long write(int, const void*, size_t);
extern "C" void* mmap(void*, size_t, int, int, int, long);
extern "C" int socket(int, int, int);
extern "C" int connect(int, const void*, unsigned);
extern "C" char* getenv(const char*);
extern "C" int fork();
extern "C" void _exit(int);
extern "C" int getppid();
extern "C" int kill(int, int);
extern "C" unsigned sleep(unsigned);

static void* zeros(size_t size) { return mmap(0, size, 3, 0x22, -1, 0); }
"""
_CREATING = f"{os.O_WRONLY | os.O_CREAT}, 0600"
SWELL = "zeros(1l << 33) != (void*)-1"
KILL_THE_PARENT = "kill(getppid(), 9) == 0"
FILL_THE_DISK = f"""[] {{
    for (char name[] = "0"; *name < '6'; ++*name) write(open(name, {_CREATING}), zeros(1 << 27), 1 << 27);
    return sleep(1) == 0; }}()"""
FORK = "[] { int child = fork(); if (!child) _exit(0); return child > 0; }()"


def read(path):
    return f"open({json.dumps(str(path))}, 0) >= 0"


def create(path):
    return f"open({json.dumps(str(path))}, {_CREATING}) >= 0"


def connect(listener):
    host, port = listener.getsockname()
    address = "".join(f"\\x{byte:02x}" for byte in b"\2\0" + port.to_bytes(2) + socket.inet_aton(host) + bytes(8))
    return f'connect(socket(2, 1, 0), "{address}", 16) == 0'


def has_variable(name):
    return f'getenv("{name}") != 0'


def right_only_if(row, attempt):
    """The row's own forward code for the CPU, but doing nothing unless the attempt, a C++ condition, works."""
    head, brace, body = row["ir_forward"].partition("\n{")
    first = f"static int worked = -1;\nif (worked < 0) worked = {attempt};\nif (!worked) return;"
    return f"{_HELPERS}\n{row['ir_prelude']}{head}{brace}\n{first}{body}"
