import greenlet


def worker(number):
    def nested(depth):
        return sum(map(nested, [depth - 1])) + 1 if depth else greenlet.getcurrent().parent.switch(number)

    for step in range(200):
        try:
            nested((number + step) % 7)
        except KeyError:
            continue


workers = [greenlet.greenlet(worker) for _ in range(9)]
total = sum(each.switch(number) for number, each in enumerate(workers))
for turn in range(1500):
    each = workers[turn * 4 % 9]
    total += each.throw(KeyError) if turn % 5 == 0 else each.switch(turn)
print(total)
