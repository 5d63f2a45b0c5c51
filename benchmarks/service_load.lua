-- For wrk: rank, and reward each answered rank. Takes a file of request bodies, one a line.
local bodies, unrewarded, sent = {}, {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do bodies[#bodies + 1] = line end
  math.randomseed(tonumber(arguments[2]))
end

local function random_id()
  local word = function() return math.random(0, 0x7fffffff) end
  return string.format("%08x-%08x-%08x-%08x", word(), word(), word(), word())
end

function request()
  local id = table.remove(unrewarded)
  if id then
    local reward = math.random() < 0.2 and '{"value":1}' or '{"value":0}'
    return wrk.format("POST", "/personalizer/v1.0/events/" .. id .. "/reward", nil, reward)
  end
  sent = sent + 1
  local body = '{"eventId":"' .. random_id() .. '",' .. bodies[sent % #bodies + 1]:sub(2)
  return wrk.format("POST", "/personalizer/v1.0/rank", nil, body)
end

function response(status, _, body)
  if status == 201 then unrewarded[#unrewarded + 1] = body:match('"eventId":"([^"]+)"') end
end
