"""A study as stages: cached computations, each a function of its inputs. stage.py says how to write one."""
