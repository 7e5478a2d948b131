# Every combination of search.space.
method: grid
