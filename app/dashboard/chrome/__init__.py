"""What surrounds the tables and charts: bars, figures, notices and the bell."""
