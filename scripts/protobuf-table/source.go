package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// typeName is a Go type, such as {"k8s.io/api/core/v1", "Pod"}. A predeclared one has no package.
type typeName struct {
	pkg, name string
}

// declaration is the text of a type, and what is needed to look up the names in it.
type declaration struct {
	expr ast.Expr
	pkg  string
	// imports gives the package behind each name that the file imports.
	imports map[string]string
}

// source reads the type declarations of the packages in a folder, as they are asked for.
type source struct {
	// root holds the folders api and apimachinery.
	root     string
	packages map[string]map[string]declaration
}

func (source *source) lookUp(name typeName) declaration {
	if source.packages[name.pkg] == nil {
		source.packages[name.pkg] = source.read(name.pkg)
	}
	found, isDeclared := source.packages[name.pkg][name.name]
	if !isDeclared {
		log.Fatalf("%s has no type %s", name.pkg, name.name)
	}
	return found
}

func (source *source) read(pkg string) map[string]declaration {
	files, _ := filepath.Glob(filepath.Join(source.root, strings.TrimPrefix(pkg, "k8s.io/"), "*.go"))
	declarations := map[string]declaration{}
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			log.Fatal(err)
		}
		imports := importsOf(file)
		ast.Inspect(file, func(node ast.Node) bool {
			if spec, isType := node.(*ast.TypeSpec); isType {
				declarations[spec.Name.Name] = declaration{spec.Type, pkg, imports}
			}
			_, isFunction := node.(*ast.FuncDecl)
			return !isFunction
		})
	}
	return declarations
}

func importsOf(file *ast.File) map[string]string {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		pkg, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name != nil {
			imports[spec.Name.Name] = pkg
		} else {
			imports[path.Base(pkg)] = pkg
		}
	}
	return imports
}

// part is the declaration of a type that is written inside this one.
func (outer declaration) part(expr ast.Expr) declaration {
	return declaration{expr, outer.pkg, outer.imports}
}

// name tells which type the declaration names, if it is only a name.
func (text declaration) name() (typeName, bool) {
	switch expr := text.expr.(type) {
	case *ast.SelectorExpr:
		return typeName{text.imports[expr.X.(*ast.Ident).Name], expr.Sel.Name}, true
	case *ast.Ident:
		if expr.IsExported() {
			return typeName{text.pkg, expr.Name}, true
		}
		return typeName{"", expr.Name}, true
	}
	return typeName{}, false
}
