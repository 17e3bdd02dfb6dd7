"""Small templates that each show one rule of the language. Jinja says what they should give."""

VARIABLES = {
    "n": 7,
    "s": "  Grüße, ΟΔΟΣ 世界!\n",
    "words": ["pear", "Apple", "fig", "apple"],
    "d": {"b": 1, "A": [1.5, None, True], "c": {"x": "é\n\"'"}},
    "people": [
        {"name": "ann", "age": 30, "home": {"town": "Oslo"}},
        {"name": "Bo", "age": 25, "home": {"town": "Bern"}},
        {"name": "cy", "age": 30, "home": {}},
    ],
}

# One a line. Each is printed inside a list, so that its type shows as well.
EXPRESSIONS = r"""
1, -2, 1_000, 1.0, 2.5e3, 1e-7, 1E22, 0.1 + 0.2, true, False, none, missing
'a' "b", '\n\t\\\'\"\x41\u00e9\U0001F600\101\q', '}} %}', "it's", 'both \' and "'
[], [1,], (), (1,), (1, 2), {}, {'a': 1, 'b': {'c': 2}}, {1: 'a', 1.0: 'b', (1, 2): 'c'}
1 + 2 * 3, 7 / 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 3 ** 2, -2 ** 2, true + true, +n, 4 / 2
'a' + 'b', [1] + [2], (1,) + (2,), 'ab' * 2, 2 * [0], 'a' * -1, 1 ~ 2 * 3 ~ none ~ missing
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, 'a' < 'é', [1, 2] < [1, 3], [1] == (1,), 2 <= 2 >= 1
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == absent, missing == none, none != none
'a' in 'cat', 'b' in d, 1 in d, 'fig' not in words, 'a' in missing, '' in '', 2 in range(3)
0 or '', 1 and [], none or 'x', not 0, not not 'a', not n is odd, not 1 == 2
1 if n else 2, 1 if not n else 2 if not n else 3, 1 if false, 'x' ~ (1 if false)
'a ' + ' b ' | trim, -n | abs, words | length - 1, n is odd and n is number
words[0], words[-1], words[9], words.1, d.b, d['A'][2], d.nope, d.A.0, none.x, n[0], d[[]]
s[2], s[-3], s[99], s[-99], s[2:7], s[::-1], s[-4:], s[1::3], s[9:2:-2], s[5:2], ''[::-1]
words[1:], words[:-1], words[:], words[::-1], words[-9:9:2], words[none:2], (1, 2, 3)[1:]
d.items is defined, d['items'] is defined, d.pop is defined, s.title is defined, s.x is defined
{'items': 1}['items'], {'items': 1}.items is mapping, {'pop': 1}['pop'], {'_a': 1}._a
d.get('b'), d.get('z'), d.get('z', 3), d.keys() | list, d.values() | list, d.items() | list
words.count('fig'), words.index('fig'), words.copy(), d.items() | length, 'b' in d.keys()
dict(d, **{'b': 0, 'x y': 1}), dict(a=1, **d), dict(**{}), 'a,b'.split(**{'sep': ','})
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \n!界G'), '\x1c\xa0a\u200b'.strip(), 'aa'.strip('a')
s.split(), s.split(None, 1), s.rsplit(None, 1), ' '.split(), ''.split(','), 'a,,b,'.split(',')
'a,b,c'.split(',', 1), 'a,b,c'.rsplit(',', 1), 'aaa'.rsplit('aa'), 'a b'.split(maxsplit=0)
'a\r\nb\n\nc\u2028'.splitlines(), 'a\r\nb'.splitlines(true), ''.splitlines()
'a=b=c'.partition('='), 'a=b=c'.rpartition('='), 'a'.partition('='), 'a'.rpartition('=')
s.startswith('  G'), s.endswith(('x', '\n')), s.startswith(''), 'a'.endswith('aa')
'abab'.removeprefix('ab'), 'abab'.removesuffix('b'), 'a'.removeprefix('b')
s.replace('ß', 'ss'), 'aaa'.replace('a', 'b', 2), 'aé'.replace('', '-'), ''.replace('', 'x')
s.find('Ο'), s.find('x'), s.rfind(' '), s.find(' ', 3), s.index('e', 0, -1), s.count(' ')
s.lower(), s.upper(), s.title(), 'ǆa ß'.capitalize(), "they're ß".title(), 'Σ aΣ. aΣ\'b'.lower()
'12'.isdigit(), 'é'.isalpha(), ''.isspace(), 'a1'.islower(), 'Aa'.isupper(), '-'.join(words)
'{} and {}'.format(1, [2]), '{1}{0}{{}}'.format('a', 'b'), '{x}'.format(x=none)
'%s=%d %r%%' % ('a', 1, 'b'), '%s' % [1], '%s-%s' | format(1, 2)
missing | default('x'), none | default('x'), '' | d('x', true), missing | default
s | length, d | count, missing | length, s | list, d | list, missing | list, 1.50 | string
s | trim, 'xax' | trim('x'), none | trim, s | lower, s | upper, 'aB c' | capitalize
"they're a-b (c) d_e ßa" | title, 11 | replace(1, 2, 1), s | replace('G', '')
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true)
'12' | int, ' -1_0 ' | int, '3.9' | int, -3.9 | int, 'x' | int(5), none | int, true | int
'1e3' | float, '.5' | float, '5.' | float, '007' | int, '1e' | float, 2 | float, -0.0 | abs
d | tojson, d | tojson(indent=2), d | tojson(sort_keys=true), s | tojson(ensure_ascii=true)
d | tojson(separators=(',', ':')), [[], {}] | tojson(indent=0), (1, '<&>') | tojson(indent='\t')
{1: 2, none: 3, true: 4, 1.5: 5} | tojson, none | tojson, 1e16 | tojson
words | first, words | last, [] | first, s | first, d | last, words | select | first
words | join, words | join(', '), people | join('/', attribute='name'), [1, none] | join(0)
words | reverse | list, 'abé' | reverse, d | items | list, missing | items | list
words | sort, words | sort(reverse=true), words | sort(case_sensitive=true), d | sort
people | sort(attribute='age', reverse=true) | map(attribute='name') | list
d | dictsort, d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value')
words | unique | list, words | min, words | max, [] | max, people | max(attribute='age')
[1, 2] | sum, people | sum(attribute='age'), [[1], [2]] | sum(start=[])
words | map('upper') | list, words | map('replace', 'p', 'b') | list, none | map('trim') | list
people | map(attribute='home.town') | list, people | map(attribute='x', default=0) | list
[0, 1, '', 'a'] | select | list, range(6) | reject('odd') | list, range(4) | select('>', 1) | list
people | selectattr('age', 'equalto', 30) | list, people | rejectattr('home.town') | list
people | selectattr('name', 'in', ['cy']) | list, not ([] | select), none | select | list
('<a>' + '<b>' | safe) ~ '', ('<b>' | safe + '"') ~ '<', ('<&\'' | e | e) ~ ''
range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, range(0) | length, range(5)[-2]
dict(a=1), dict(d, b=2), dict([('a', 1)]), namespace(a=1).a, namespace({'a': 1})['b']
s is iterable, missing is iterable, n is iterable, d is sequence, d.items() is sequence
true is number, true is integer, 1 is float, 1 is boolean, 0 is false, false is false
n is divisibleby 7, n is even, 'a' is lower, 'a' is upper, 1 is in [1], n is ne(7), n is ge 7
none is sameas none, 0 is sameas false, range is callable, none is not none, d is mapping
tools, documents, add_generation_prompt
strftime_now('%d %b %Y|%A %a %B|%-d %e %m %y %j %w %u|%F %D %T %I%p %c %z%%')
""".strip().splitlines()

STATEMENTS = [
    "",
    "a\n",
    "a\r\nb\rc\n\n",
    "{ } {{ '{{' }} %} #}",
    "  {% if true %}\n  a\n  {% endif %}\nb",
    "x  {% if true %}  \n a {% endif %}\n\nb",
    "  {%+ if true +%}\n a\n\t{%- endif -%} \n b",
    "{% if true %}\n  {% if true %}a{% endif %}  {% endif %}b",
    "  {{ 1 }}\n  {{- 2 -}}\n\u00a0 {{+ 3 }}\n",
    "a\n  {# comment {{ #}\nb {#- c -#} d {#+ e +#}\nf",
    "  {% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{{ {'a': {'b': 1}}}}{{ 'x\ny\\\nz' }}{{ 1, 2 }}",
    "{% if n < 0 %}a{% elif n < 5 %}b{% elif n < 9 %}c{% else %}d{% endif %}",
    "{% if false %}a{% else %}{% if false %}b{% endif %}c{% endif %}",
    "{% for w in words %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2, 3), loop.depth] }}"
    "{% endfor %}",
    "{% for k, v in d.items() if k != 'c' %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a }}{{ b }}{{ c }}{% endfor %}",
    "{% for c in 'é世' %}{% for k in d %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in 1, 2 %}a{% else %}b{% endfor %}",
    "{% for x in [1] %}{% break %}{% else %}else{% endfor %}",
    "{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}",
    "{% set ns = namespace(done=false) %}{% for i in range(5) if not ns.done %}{{ i }}"
    "{% set ns.done = i == 2 %}{% endfor %}",
    "{% set x = 1 %}{% for i in range(2) %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    "{% for i in range(2) %}{{ y }}{% set y = 1 %}{% endfor %}{{ y }}{{ i }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set n = n + 1 %}{{ n }}",
    "{% for i in [1] %}[{{ n }}]{% endfor %}{% set n = 1 %}",
    "{% for i in [1] %}[{{ n }}]{% endfor %}{% if true %}{% set n = 1 %}{% endif %}",
    "{% for i in [1] %}{% for j in [1] %}[{{ n }}]{% endfor %}{% set n = 1 %}{% endfor %}",
    "{% for i in [1] %}{% for j in [1] %}[{{ n }}]{% endfor %}{% set n = 1 %}{% endfor %}{{ n }}",
    "{% macro f() %}{% for j in [1] %}[{{ n }}]{% endfor %}{% set n = 1 %}{% endmacro %}{{ f() }}",
    "{% set a, b = 1, 2 %}{% set c = a, b %}{{ c }}",
    "{% set x %} a{% set y = 1 %}{{ n }} {% endset %}[{{ x }}{{ y }}]"
    "{% set z | trim | upper %} b {% endset %}[{{ z }}]",
    "{% filter upper | replace('A', '-') %}a{{ s }}{% endfilter %}",
    "{% generation %}{% set x = 1 %}a{% endgeneration %}{{ x }}",
    "{% set a = 'x' + 'y' + 'z' + 'w' + 'v' %}{% set b = a + '1' %}{% set c = a + '2' %}"
    "{{ a, b, c }}",
    "{% set a = [1] + [2] + [3] %}{% set b = a + [a] %}{% set c = a + [5] %}{{ a, b, c }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ [a, b, c] }}{% endmacro %}"
    "{{ f(1) }}{{ f(1, c=3) }}{{ f(b=0) }}{{ f(2) | length }}",
    "{% macro f(i) %}{{ i }}{{ f(i - 1) if i }}{% endmacro %}{{ f(60) }}",
    "{% macro f() %}{{ x }}{{ w }}{{ g() }}{% set x = 3 %}{% endmacro %}"
    "{% macro g() %}g{% endmacro %}{% set x = 2 %}{% for w in [1] %}{{ f() }}{% endfor %}{{ x }}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}fine",
]

# Jinja fails on these too. Our message must contain the words.
ERRORS = [
    ("a\n\n{{ missing.x }}", "line 3: 'missing' is undefined"),
    ("{{ 'a' + d.nope }}", "'nope' is undefined"),
    ("{{ 'a' + 1 }}", "cannot apply + to a string and an integer"),
    ("{{ 'a' + words }}", "a string and a list"),
    ("{{ 1 < 'a' }}", "cannot order"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ 1 in 'a' }}", "search a string"),
    ("{{ none | length }}", "length of none"),
    ("{{ words | select | length }}", "length of a generator"),
    ("{{ missing | tojson }}", "'missing' is undefined"),
    ("{{ words[::0] }}", "step"),
    ("{{ words.append(1) }}", "append would change a list"),
    ("{{ n.strip() }}", "an integer has no method strip"),
    ("{{ dict(**words) }}", "** needs a dict"),
    ("{{ dict(**{1: 2}) }}", "must be strings"),
    ("{{ dict(b=1, **d) }}", "given twice"),
    ("{{ nothing() }}", "'nothing' is undefined"),
    ("{{ s.split('') }}", "separator is empty"),
    ("{{ s.replace('a') }}", "replace lacks an argument"),
    ("{{ s | trim(sides=1) }}", "trim does not take sides"),
    ("{{ range(100001) }}", "100000"),
    ("{{ raise_exception('No ' ~ n) }}", "line 1: No 7"),
    ("{% for x in none %}{% endfor %}", "iterate over none"),
    ("{% set a, b = [1] %}", "unpack"),
    ("{% set d.b = 2 %}", "set an attribute of a dict"),
    ("{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}", "macro f"),
    ("{% if true %}\na", "expected endif, found the end"),
    ("{% for x in d %}\n{% endif %}", "line 2: expected endfor, found 'endif'"),
    ("{% endfor %}", "no open block"),
    ("{% break %}", "inside a loop"),
    ("{{ 1 + }}", "expected an expression"),
    ("{{ (1 }}", "expected )"),
    ("{{ 1 2 }}", "expected the end of the tag"),
    ("{{ a", "lacks its }}"),
    ("{{ 'a }}", "string does not end"),
    ("{{ '\\x4' }}", "bad escape"),
    ("{# a", "comment does not end"),
    ("{% raw %}a", "endraw"),
    ("{{ a ? b }}", "'?'"),
    ("{% include 'x' %}", "not supported: the tag 'include'"),
]

# Jinja renders these, and we must refuse by name.
UNSUPPORTED = [
    ("\n{{ 1.5 | round }}", "line 2: not supported: the filter 'round'"),
    ("{{ 1 is escaped }}", "the test 'escaped'"),
    ("{{ s.zfill(3) }}", "the method 'zfill'"),
    ("{{ joiner()() }}", "the function 'joiner'"),
    ("{% with a = 1 %}{% endwith %}", "the tag 'with'"),
    ("{% for x in d recursive %}{% endfor %}", "a recursive loop"),
    ("{% macro f() %}{{ kwargs }}{% endmacro %}", "kwargs"),
    ("{{ range(*[1]) }}", "unpacking arguments"),
    ("{{ 2 ** 64 }}", "beyond 64 bits"),
    ("{{ 0x10 }}", "not decimal"),
    ("{{ 1.5 % 1 }}", "% on floats"),
    ("{{ '%5d' % 1 }}", "format"),
    ("{{ '{:>3}'.format(1) }}", "{:>3}"),
    ("{{ 'nan' | float }}", "not finite"),
    ("{{ words | select }}", "printing a generator"),
    ("{% set g = words | select %}{{ g | list }}{{ g | list }}", "generator twice"),
    ("{{ n.real }}", "the attribute real"),
    ("{{ strftime_now('%U') }}", "%U"),
]
