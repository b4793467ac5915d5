# In median lengths.
limit: 1.0
