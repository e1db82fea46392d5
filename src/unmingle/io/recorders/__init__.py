"""The files of separate recorders, brought onto one clock."""
