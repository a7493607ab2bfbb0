"""Starting values, maximisation and uncertainty. Returns plain records."""
