"""What fills a session's context, and what each part costs."""
