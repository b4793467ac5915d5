name: column
by: null
