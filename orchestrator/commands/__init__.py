"""One module for each command. They import the heavy libraries inside `main`, so that help is quick."""
