"""The engine: two snapshots in, findings out. It uses no network and no database, and runs nothing that it reads."""
