"""Drawing finished results. Nothing else imports Matplotlib."""
