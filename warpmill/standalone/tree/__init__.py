"""The typed tree that a kernel is read into, differentiated in, and written from. It is close to C."""
