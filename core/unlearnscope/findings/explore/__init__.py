"""The statistics behind the pages that explore a finished study. No verdict rests on them."""
