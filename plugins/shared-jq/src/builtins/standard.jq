# The builtins of jq 1.8 that are best written in jq. Each `def` starts a line, and they may stand in
# any order. A name that starts with `_` is a helper, which an expression cannot call.

# Choosing

def select(condition): if condition then . else empty end;
def values: select(. != null);
def nulls: select(. == null);
def booleans: select(type == "boolean");
def numbers: select(type == "number");
def strings: select(type == "string");
def arrays: select(type == "array");
def objects: select(type == "object");
def iterables: select(. >= []);
def scalars: select(. < []);
def finites: select(isfinite);
def normals: select(isnormal);

# Asking

def isempty(source): first((source | false), true);
def any(source; condition): first((source | if condition then true else empty end), false);
def all(source; condition): first((source | if condition then empty else false end), true);
def any(condition): any(.[]; condition);
def all(condition): all(.[]; condition);
def any: any(.[]; .);
def all: all(.[]; .);
def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def IN(candidates): . as $wanted | any(candidates; . == $wanted);
def IN(source; candidates): any(candidates as $candidate | source | . == $candidate; .);

# Generating

def range($end): range(0; $end);
def range($start; $end; $step):
  if $step > 0 then $start | while(. < $end; . + $step)
  elif $step < 0 then $start | while(. > $end; . + $step)
  else empty end;
def repeat(source): def again: source, again; again;
def while(condition; next): def loop: if condition then ., (next | loop) else empty end; loop;
def until(condition; next): def loop: if condition then . else next | loop end; loop;
def recurse: ..;
def recurse(children): def visit: ., (children | visit); visit;
def recurse(children; condition): recurse(children | select(condition));
def nth($index; source):
  if $index < 0 then error("nth doesn't support negative indices")
  else first(skip($index; source)) end;

# Arrays and objects

def first: .[0];
def last: .[-1];
def nth($index): .[$index];
def index($wanted): indices($wanted)[0];
def rindex($wanted): indices($wanted)[-1:][0];
def map(change): [.[] | change];
def map_values(change): .[] |= change;
def with_entries(change): [to_entries[] | change] | from_entries;
def add(source): [source] | add;
def transpose: . as $rows | [range([0, (.[] | length)] | max) | . as $at | [$rows[][$at]]];
def combinations:
  def extend($chosen):
    if length == 0 then $chosen else .[0][] as $next | .[1:] | extend($chosen + [$next]) end;
  extend([]);
def combinations(count): . as $choices | [range(count) | $choices] | combinations;
def INDEX(rows; key): [rows | {key: (key | tostring), value: .}] | from_entries;
def INDEX(key): INDEX(.[]; key);
def JOIN($table; rows; key): rows | [., $table[key]];
def JOIN($table; rows; key; combine): JOIN($table; rows; key) | combine;
def JOIN($table; key): [JOIN($table; .[]; key)];

# Paths and streams

def del(doomed): delpaths([path(doomed)]);
def paths: skip(1; path(..));
def paths(condition): path(.. | select(condition)) | select(. != []);
def pick(wanted):
  . as $whole | reduce path(wanted) as $path (null; setpath($path; $whole | getpath($path)));
def truncate_stream(events):
  . as $depth | null | events | select((.[0] | length) > $depth) | .[0] |= .[$depth:];
# The state is the value so far, and whether it is whole.
def fromstream(events):
  foreach events as $event ([null, false];
    if .[1] then [null, false] end
    | if ($event | length) == 2
      then setpath([0] + $event[0]; $event[1]) | .[1] = (($event[0] | length) == 0)
      else .[1] = (($event[0] | length) == 1) end;
    select(.[1])[0]);

# Strings and numbers

def abs: if . < 0 then -. end;
def trimstr($affix): ltrimstr($affix) | rtrimstr($affix);
def format($name):
  if $name == "text" then @text
  elif $name == "json" then @json
  elif $name == "html" then @html
  elif $name == "uri" then @uri
  elif $name == "urid" then @urid
  elif $name == "csv" then @csv
  elif $name == "tsv" then @tsv
  elif $name == "sh" then @sh
  elif $name == "base64" then @base64
  elif $name == "base64d" then @base64d
  else error("\($name | strings // _describe) is not a valid format") end;
# Whether two numbers that round to one double are told apart, and whether a number keeps its digits.
def have_decnum: 100000000000000000001 > 100000000000000000000;
def have_literal_numbers: ("1.50" | fromjson | tojson) == "1.50";

# Regular expressions

def match(pattern; flags): _matches(pattern; flags)[];
def match($argument): _pattern_and_flags($argument) as [$pattern, $flags] | match($pattern; $flags);
def capture(pattern; flags): _named_groups(pattern; flags)[];
def capture($argument):
  _pattern_and_flags($argument) as [$pattern, $flags] | capture($pattern; $flags);
def scan($pattern; $flags): _scan($pattern; "g" + $flags)[];
def scan($pattern): _scan($pattern; "g")[];
def split($pattern; $flags): _gaps($pattern; $flags + "g");
def splits($pattern; $flags): split($pattern; $flags)[];
def splits($pattern): _gaps($pattern; "g")[];
def sub($pattern; replacement): sub($pattern; replacement; "");
def gsub($pattern; replacement; flags): sub($pattern; replacement; flags + "g");
def gsub($pattern; replacement): sub($pattern; replacement; "g");

# Dates

def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def fromdateiso8601: strptime("%Y-%m-%dT%H:%M:%SZ") | mktime;
def todate: todateiso8601;
def fromdate: fromdateiso8601;

# Errors and debugging. The sandbox has no stderr, so nothing is printed.

def error(message): (message | error) as $never | .;
def halt_error: halt;
def halt_error($status):
  if ($status | type) == "number" then halt
  else error("\(_describe) halt_error/1: number required") end;
def debug: .;
def debug(messages): [messages] as $unprinted | .;
def stderr: .;
