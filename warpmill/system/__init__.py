"""What every feature needs of the machine: settings, child processes, scratch folders and logs."""
