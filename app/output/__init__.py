"""The ways out to a terminal or to Markdown. Each keeps logged text from acting as markup."""
