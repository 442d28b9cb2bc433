"""A `Client` or a `Host` in the shape that an agent framework takes. Each module imports its own framework.

An adapter borrows its client: whoever opened that closes it.
"""
