"""Did the language model really forget?"""
