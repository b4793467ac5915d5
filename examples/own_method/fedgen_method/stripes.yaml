count: 600
