"""The code that runs inside the compiler process. Only folders named `child` import Warp."""
