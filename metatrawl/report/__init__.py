"""The HTML report: its data, its text, and the page that shows them."""
