# Builtins that jq lacks. Release 1.0 had them from jaq, and a configuration that calls one must
# still start.

def isboolean: type == "boolean";
def isnumber: type == "number";
def isstring: type == "string";
def isarray: type == "array";
def isobject: type == "object";
def totype(is_wanted; otherwise):
  if is_wanted then . else fromjson | if is_wanted | not then otherwise end end;
def tobytes: [[.] | flatten[] | if type == "number" then . else _bytes[] end];

def key_values: to_entries[] | [.key, .value];
def path_value(wanted): path(wanted) as $path | [$path, getpath($path)];
def min_by_or_empty(key): select(. != []) | min_by(key);
def max_by_or_empty(key): select(. != []) | max_by(key);

def pow10: exp10;
def ilogb: logb;

def escape_html: @html;
def unescape_html:
  gsub("&(?<name>lt|gt|amp|apos|quot);"; {lt: "<", gt: ">", amp: "&", apos: "'", quot: "\""}[.name]);
def @htmld: tostring | unescape_html;
def escape_sh: @sh[1:-1];
def encode_uri: @uri;
def decode_uri: @urid;
def encode_base64: @base64;
def decode_base64: @base64d;

# Here a match is an array: the whole match, and then each group that took part.
def matches($pattern; $flags):
  [match($pattern; $flags)
   | [., (.captures[] | select(.string)) | {offset, length, string, name} | del(.name | nulls)]];
def capture_of_match: [.[] | select(.name) | {key: .name, value: .string}] | from_entries;
def scan_($pattern; $flags): _scan($pattern; $flags)[];
def split_($pattern; $flags): _gaps($pattern; $flags);
def split_matches($pattern; $flags):
  [[_gaps($pattern; $flags), matches($pattern; $flags)] | transpose[][] | values];

def halt($status): halt;
def error_empty: error;
def debug_empty: empty;
def stderr_empty: empty;
