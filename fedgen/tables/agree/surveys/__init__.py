"""The one survey of columns, and its three ways to count: by site, in a total, and with noise."""
