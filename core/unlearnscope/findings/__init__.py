"""From measurements to evidence and a verdict. Every function here is pure: values in, values out."""
