name: local
threads: 1
quorum: 0.5
timeout: 3600
join_timeout: 60
