num_clients: 10
classes: 2
