-- For wrk: rank, and reward each answered rank. Takes a file of request bodies, one a line, a seed
-- and a number of loops. An event's id ends with the number of its loop.
local bodies, unrewarded, sent, loops = {}, {}, 0, 1

function init(arguments)
  for line in io.lines(arguments[1]) do bodies[#bodies + 1] = line end
  math.randomseed(tonumber(arguments[2]))
  loops = tonumber(arguments[3])
end

local function random_id()
  local word = function() return math.random(0, 0x7fffffff) end
  return string.format("%08x-%08x-%08x-%08x", word(), word(), word(), word())
end

local function base(loop)
  return (loop == "0" and "" or "/loops/" .. loop) .. "/personalizer/v1.0"
end

function request()
  local id = table.remove(unrewarded)
  if id then
    local reward = math.random() < 0.2 and '{"value":1}' or '{"value":0}'
    return wrk.format("POST", base(id:match("-(%d+)$")) .. "/events/" .. id .. "/reward", nil, reward)
  end
  sent = sent + 1
  local loop = tostring(math.random(loops) - 1)
  local id = random_id() .. "-" .. loop
  local body = '{"eventId":"' .. id .. '",' .. bodies[sent % #bodies + 1]:sub(2)
  return wrk.format("POST", base(loop) .. "/rank", nil, body)
end

function response(status, _, body)
  if status == 201 then unrewarded[#unrewarded + 1] = body:match('"eventId":"([^"]+)"') end
end
