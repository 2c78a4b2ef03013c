"""With this folder on PYTHONPATH, Linux answers as it does when it was built without Landlock."""

import errno

import pyseccomp

_rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
_rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
_rules.load()
