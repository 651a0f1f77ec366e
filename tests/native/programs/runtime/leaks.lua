-- Allocates strings of distinct sizes, and prints Lua's own traceback of each.
local size = 20000000
local resumers = {}

local function describe(thread, level, frames)
  while true do
    local info = debug.getinfo(thread, level, "nSl")
    if not info then return end
    local name = info.name or (info.what == "main" and "main chunk" or "?")
    table.insert(frames, 1, ('["%s","%s",%d]'):format(name, info.short_src, math.max(info.currentline, 0)))
    level = level + 1
  end
end

local function report(case)
  local frames = {}
  size = size + 1000
  describe(coroutine.running(), 3, frames)
  if resumers[1] then describe(resumers[1], 0, frames) end
  print(('["%s",%d,[%s]]'):format(case, size, table.concat(frames, ",")))
  return size
end

local function leak(case)
  return #string.rep("x", report(case))
end

local function caller(case)
  leak(case)
end

local function tail_caller()
  return caller("tail call")
end

local function fail(depth)
  if depth == 0 then error("expected") end
  fail(depth - 1)
end

local function spin()
  local stop = os.clock() + (tonumber(os.getenv("SPIN")) or 0)
  while os.clock() < stop do
    for _ = 1, 1000 do end
  end
end

caller("plain")
tail_caller()
pcall(table.sort, {1, 2}, function() caller("callback from C") end)
pcall(fail, 300)
caller("after an error")
local _ = setmetatable({}, {__index = function() caller("metamethod") end}).missing

local function pause()
  coroutine.yield()
  caller("resumed coroutine")
end
local routine = coroutine.create(function() pause() end)
resumers[1] = coroutine.running()
coroutine.resume(routine)
coroutine.resume(routine)
spin()
