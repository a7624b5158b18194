# The other tasks of COGMEN's Table 4, on frozen features such as those of mosei-frozen-text.
run: cogmen
rows:
  seven classes: {task: {name: mosei-7}}
  happy: {task: {name: mosei-happy}, run: {select: weighted_f1}}
  sad: {task: {name: mosei-sad}, run: {select: weighted_f1}}
  anger: {task: {name: mosei-anger}, run: {select: weighted_f1}}
  fear: {task: {name: mosei-fear}, run: {select: weighted_f1}}
  disgust: {task: {name: mosei-disgust}, run: {select: weighted_f1}}
  surprise: {task: {name: mosei-surprise}, run: {select: weighted_f1}}
  all emotions: {task: {name: mosei-emotions}, run: {select: weighted_f1}}
