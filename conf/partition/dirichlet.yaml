name: dirichlet
num_clients: 10
alpha: 0.1
by: null
