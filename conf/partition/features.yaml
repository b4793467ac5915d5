name: features
num_clients: 10
# At the last client: degrees, and a deviation as a share of black to white. The first has neither.
rotation: 90.0
noise: 0.0
