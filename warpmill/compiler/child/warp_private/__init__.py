"""Every use of Warp's internals. An upgrade of Warp starts here."""
