supernet: supernet.bfs
data: fashion-mnist
search: {simulations: 2}
groups:
  - {name: cameras, profile: stm32h747, count: 2, stream: {corruptions: [fog], frames: 40}}
  - {name: boards, profile: raspberry-pi-5, count: 2, stream: {corruptions: [fog], frames: 40}}
