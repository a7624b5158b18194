# Leave-one-session-out on IEMOCAP. Each fold tests on one session, with the previous session as dev.
run: cogmen
rows:
  Session1: {task: {test_part: 1, dev: held_out}}
  Session2: {task: {test_part: 2, dev: held_out}}
  Session3: {task: {test_part: 3, dev: held_out}}
  Session4: {task: {test_part: 4, dev: held_out}}
  Session5: {task: {test_part: 5, dev: held_out}}
