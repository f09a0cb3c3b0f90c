"""The rules, as pure functions over dataclasses: no database, no network, no clock of their own."""
