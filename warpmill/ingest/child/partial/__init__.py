"""Importing a file in part: only the statements that its kernels need are run.

The modules load in the order of a real import. A statement that is not needed is skipped, and whatever it would have
bound or changed becomes `Unknown`; so does the outcome of one that fails. Code that uses an unknown name is stopped.
If a skipped statement is the cause, it is needed after all and the import starts again. If a failure is, the kernel is
reported with that name. So a value is either what a real import gives, or absent.

From the text alone:
    search_path   which packages are read from source, and where they lie
    uses          the names that a piece of code binds and uses
    statements    a module as a list of statements
    program       following a name through imports to the statements that bind it
    effects       what else a statement may change, through the functions that it calls

While running:
    loader        the entry point, and the loop
    importer      the hook in Python's import system
    interpreter   `if`, `try`, `with` and imports; `branches` says what may run where the outcome is unknown
    runner        one statement, by way of `execution`; `classes` has those that cannot be made
    namespace     a module's known and unknown names
    aliasing      the live objects that a skipped statement makes stale, and their names
    resolution    whether all that a kernel names is known
"""
