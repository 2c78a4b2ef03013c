"""Importing a file in part, when a real import fails: only the statements that its kernels need are run.

Modules load in the order of a real import. A statement that is not needed is skipped, and whatever it would have bound
or changed becomes `Unknown`. The same goes for a statement that fails. Code that uses an unknown name is stopped. If
a skipped statement is the cause, that statement is needed after all, and the import starts again. If a failure is the
cause, the kernel is reported with that name. So a value is either what a real import gives, or absent: never a guess.

"The program" means the modules that are read from source in this way. `uses`, `statements` and `analysis` work from
their text alone, and the other files work on live modules. Start reading at `loader.import_partially`.
"""
