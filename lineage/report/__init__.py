"""The one-file HTML report. Python prepares the data, and the files in `page` show it."""
