name: centralized
