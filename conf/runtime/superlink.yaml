defaults: [local, _self_]

name: superlink
bundle: null
# A site that crashed cannot join again for a minute.
join_timeout: 120
