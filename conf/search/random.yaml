# Seeded draws from search.space. A larger search.budget extends them.
method: random
