"""Tables and charts of a study, shared by the pages and the exports."""
