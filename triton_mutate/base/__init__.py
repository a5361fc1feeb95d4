"""What everything else stands on: errors, limits, stored files, processes and the debug log."""
