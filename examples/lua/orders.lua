local frames = require("frames")

local function price(lines)
  if lines == 0 then error("an order needs a line") end
  local total = 0
  for line = 1, lines do total = total + line % 7 end
  return total
end

frames.call("import", "orders.csv", function()
  for order = 1, 1000 do
    local lines = order == 617 and 20000000 or order % 100
    pcall(frames.call, "price", ("order=%d lines=%d"):format(order, lines), price, lines)
  end
end)
io.write(frames.report(arg[1]))
