"""What cameras recorded in a period: the counts, the unusual events, and their text and page."""
