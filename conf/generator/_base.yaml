defaults: [/_stage@_here_, _self_]

skew_remedy: none
expert_turns: 10
