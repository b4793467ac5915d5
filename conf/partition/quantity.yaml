name: quantity
num_clients: 10
alpha: 0.5
