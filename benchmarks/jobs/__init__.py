"""What users wait for, written as they would write it: a module for each framework, with `WAYS`.

Only ungrid's public names are used, so these run on any release from 0.2.0.
"""
