"""What surrounds the tables and charts: bars, figures and notices."""
